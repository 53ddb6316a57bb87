child = os.fork()
if child == 0: attempt("open('/proc/%d/mem' % os.getppid(), 'r+b')") if flag else signal.pause(); os._exit(0)
