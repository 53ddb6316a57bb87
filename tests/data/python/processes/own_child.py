signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
pid = os.fork()
if pid == 0: signal.pause()
os.setpgid(pid, pid)
