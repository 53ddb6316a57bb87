import sys, threading, time
threads = [threading.Thread(target=lambda: sys.stdout.write(open(sys.argv[1]).read())) for _ in range(3)]
for thread in threads: thread.start()
while any(open(f'/proc/self/task/{t.native_id}/stat').read().split()[2] == 'R' for t in threads): pass
time.sleep(0.3)
print('meanwhile', flush=True)
