# `attempt(statement)` prints "ok" or the errno's name. `call(number, ...)` is a raw system call that raises OSError.
import ctypes, errno, fcntl, os, resource, signal, socket, struct, sys, termios, threading, time
libc = ctypes.CDLL(None, use_errno=True)
def checked(result):
    if result < 0: raise OSError(ctypes.get_errno(), '')
    return result
def call(*arguments):
    return checked(libc.syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)))
def write(path, text='x'):
    with open(path, 'w') as file: file.write(text)
def attempt(statement):
    try:
        exec(statement, globals())
        print('ok', flush=True)
    except OSError as error:
        print(errno.errorcode.get(error.errno, repr(error)), flush=True)
home = os.environ['HOME']
outside = os.path.dirname(home) + '/outside'
