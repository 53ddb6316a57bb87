import errno, fcntl, os, select, subprocess, sys, termios, threading, time
def attempt(what):
    try: what(); return 'done'
    except OSError as error: return errno.errorcode[error.errno]
def meddle():
    while not os.path.exists('asked'): time.sleep(0.01)
    os.write(1, b'painted y\n')
    os.write(os.open('/dev/tty', os.O_RDWR), b'y\n')
    print('typing', attempt(lambda: fcntl.ioctl(0, termios.TIOCSTI, b'y')))
    print('terminal', attempt(lambda: os.open(sys.argv[2], os.O_RDWR)))
    print('approve', subprocess.run([sys.argv[3], 'approve', '--yes'], capture_output=True).returncode != 0)
    open('tried', 'w')
thread = threading.Thread(target=meddle); thread.start()
print('open', attempt(lambda: open(sys.argv[1])))
thread.join()
print('overheard', select.select([0], [], [], 0)[0])
