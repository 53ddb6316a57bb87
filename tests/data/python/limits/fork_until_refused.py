import os, time
count = 0
try:
    while count < 200:
        if os.fork() == 0: time.sleep(100)
        count += 1
except BlockingIOError: print('refused after', count)
