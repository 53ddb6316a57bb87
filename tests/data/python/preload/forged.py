# An open that bears the library's mark, made by hand. The supervisor's own errno for it counts as EACCES.
def forged(path, flags=os.O_RDONLY):
    try: return call(dict(x86_64=257, aarch64=56)[os.uname().machine], -100, path.encode(), flags, 0o644, 0x636f72646f6e2121)
    except OSError as error: raise OSError(errno.EACCES if error.errno == 4013 else error.errno, '')
