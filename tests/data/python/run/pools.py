import concurrent.futures as futures, multiprocessing, os, pty, subprocess
def save(n): return open('out%d' % n, 'w').write('x' * n)
if __name__ == '__main__':
    print(sum(futures.ThreadPoolExecutor(8).map(save, range(100))))
    for method in 'fork', 'forkserver':
        with multiprocessing.get_context(method).Pool(2) as pool: print(sum(pool.map(save, range(10))))
    pid, master = pty.fork()
    if pid == 0: os.execvp('sh', ['sh', '-c', 'echo -n own > /dev/tty; read end'])
    print(os.read(master, 3).decode())
