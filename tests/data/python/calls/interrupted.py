# For each line of input, says "calling" and makes the next call through libc. SIGUSR1 prints an empty line.
signal.signal(signal.SIGUSR1, lambda *_: None)
signal.set_wakeup_fd(os.open('/dev/stdout', os.O_WRONLY | os.O_NONBLOCK))
def pointer(name, *arguments):
    getattr(libc, name).restype = ctypes.c_void_p
    return 0 if getattr(libc, name)(*arguments) else -1
def address(s): return struct.pack('=H', socket.AF_INET) + struct.pack('!HBBBB8x', s.getsockname()[1], 127, 0, 0, 1)
def template(): return ctypes.create_string_buffer(b'tXXXXXX')
server = socket.create_server(('127.0.0.1', 0)); client, other = socket.socket(), socket.socket()
local = socket.socket(socket.AF_UNIX); local.bind('s'); local.listen(); near = socket.socket(socket.AF_UNIX)
write('file'); file = os.open('file', os.O_RDONLY); os.mkdir('old'); write('gone')
calls = ["libc.open(b'new', os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)", "libc.openat(-100, b'file', os.O_RDWR)",
         "pointer('fopen', b'log', b'a')", "libc.mkstemp(template())", "pointer('mkdtemp', template())",
         "libc.mkdir(b'dir', 0o700)", "libc.rename(b'old', b'moved')", "libc.unlink(b'gone')", "libc.symlink(b'a', b'b')",
         "libc.fchmod(file, 0o600)", "libc.utimes(b'file', None)", "libc.mknod(b'node', 0o10600, 0)",
         "libc.connect(client.fileno(), address(server), 16)", "libc.connect(near.fileno(), b'\\1\\0s', 3)",
         "libc.listen(other.fileno(), 1)", "libc.socket(socket.AF_INET, socket.SOCK_DGRAM, 0)"]
calls = [compile(text, text, 'eval') for text in calls]
print(os.getpid(), len(calls), flush=True)
for each in calls:
    sys.stdin.readline(); print('calling', flush=True)
    print(each.co_filename, 'ok' if eval(each) >= 0 else errno.errorcode[ctypes.get_errno()], flush=True)
sys.stdin.read()
attempt('client.getpeername(); near.getpeername(); assert not fcntl.fcntl(near, fcntl.F_GETFL) & os.O_NONBLOCK')
