import threading
def task():
    open('/proc/thread-self/comm', 'w').write('renamed')
    print(open('/proc/self/task/%d/comm' % threading.get_native_id()).read().strip(), 'python' in open('/proc/self/maps').read())
threading.Thread(target=task).start()
