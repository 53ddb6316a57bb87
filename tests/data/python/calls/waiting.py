# Calls that wait outside too, under a timer whose handler does not restart them.
os.mkfifo('fifo')
server = socket.socket(socket.AF_UNIX); server.bind('s'); server.listen(0); socket.socket(socket.AF_UNIX).connect('s')
client = socket.socket(socket.AF_UNIX)
libc.fopen.restype = ctypes.c_void_p
signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
