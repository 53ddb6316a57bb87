signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
r, w = os.pipe()
fcntl.fcntl(r, fcntl.F_SETOWN, os.getpid()); fcntl.fcntl(r, fcntl.F_SETFL, os.O_ASYNC)
