signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGIO]); print(os.getpid()); sys.stdin.read()
print('pending', len(signal.sigpending()), os.getpriority(os.PRIO_PROCESS, 0) < 19, resource.getrlimit(resource.RLIMIT_CPU)[0])
