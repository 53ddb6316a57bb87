r, w = os.pipe()
if os.fork() == 0:
    os.setsid(); parent = os.getpid()
    if os.fork() == 0:
        while os.getppid() == parent: time.sleep(0.01)
        checked(libc.prctl(4, 0))
        attempt("socket.create_connection(('127.0.0.1', tcp)); write('from-daemon')")
    os._exit(0)
os.close(w); os.read(r, 1)
