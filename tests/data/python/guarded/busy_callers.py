import os
from concurrent.futures import ThreadPoolExecutor
cpus = os.sched_getaffinity(0)
def work(name):
    for _ in range(3000):
        fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND); os.write(fd, name.encode()); os.close(fd)
        assert os.sched_getaffinity(0) == cpus
    return open(name).read() == name * 3000
print(list(ThreadPoolExecutor(3).map(work, 'abc')))
