os.fork(); os.fork()
for number in range(5000):
    os.close(os.open('file', os.O_RDONLY))
    if number % 1000 == 0: attempt("open(outside + '/file')"); write('%d-%d' % (os.getpid(), number))
try:
    while True: os.wait()
except ChildProcessError: pass
