import os, shutil, subprocess
cpus = os.sched_getaffinity(0)
for number in range(3000):
    os.close(os.open('file', os.O_WRONLY | os.O_CREAT))
    assert os.sched_getaffinity(0) == cpus
    if number % 500 == 499: shutil.copy('/bin/true', 'mine'); subprocess.run('./mine', check=True)
print('done')
