key = os.getpid(); shm = checked(libc.shmget(key, 4096, 0o1600)); sem = checked(libc.semget(key, 1, 0o1600)); msg = checked(libc.msgget(key, 0o1600))
print('key, shm, sem, msg = %d, %d, %d, %d' % (key, shm, sem, msg)); sys.stdin.read()
print('intact', libc.shmctl(shm, 0, None), libc.semctl(sem, 0, 0), libc.msgctl(msg, 0, None))
