# More blocking connects than the supervisor has descriptors for. It keeps enough to go on recording.
server = socket.socket(socket.AF_UNIX); server.bind('s'); server.listen(0)
threading.stack_size(1 << 17); outcomes = []; started = threading.Semaphore(0)
def connect():
    with socket.socket(socket.AF_UNIX) as s:
        started.release(); outcomes.append(s.connect_ex('s'))
threads = [threading.Thread(target=connect) for _ in range(350)]
for thread in threads: thread.start(); started.acquire()
time.sleep(0.3)
write('meanwhile'); attempt("write(outside + '/refused')")
server.settimeout(0.05)
while len(outcomes) < len(threads):
    try: server.accept()[0].close()
    except TimeoutError: pass
print(outcomes.count(0))
