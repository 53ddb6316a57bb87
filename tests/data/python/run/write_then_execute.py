for n in range(200):
 fd = os.open('p%d' % n, os.O_WRONLY | os.O_CREAT, 0o755); os.write(fd, image); os.close(fd)
 os.waitpid(os.posix_spawn('p%d' % n, ['true'], {}), 0)
