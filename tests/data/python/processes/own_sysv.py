key = os.getpid(); shm = libc.shmget(key, 4096, 0o1600); sem = libc.semget(key, 1, 0o1600); msg = libc.msgget(key, 0o1600); write('key', str(key))
