# Arguments: a seed, and how many changes to make. Without a number it builds the tree to start from.
import ctypes, os, random, shutil, sys, tempfile
random.seed(int(sys.argv[1]))
builds, held = len(sys.argv) == 2, []
temp = "." if builds else tempfile.mkdtemp()
def pick():
    path = temp if random.random() < 0.1 else "."
    while path in (".", temp) or (os.path.isdir(path) and random.random() < 0.7):
        path += "/" + random.choice("abc")
    return path if not builds or os.path.realpath(path).startswith(os.getcwd()) else pick()
def keep_open(path):
    held[:] = held[-2:] + [os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK | random.choice([os.O_TRUNC, os.O_APPEND]), 0o644)]
building = [os.mkdir, os.mkdir, keep_open, keep_open, lambda p: os.write(random.choice(held), b"%d" % random.randrange(999)),
            lambda p: os.link(p, pick()) if os.path.isfile(p) and not os.path.islink(p) else None,
            lambda p: os.symlink(random.choice(["a", "b/c", os.environ["BAIT"]]), p)]
wrecking = [os.remove, os.rmdir, lambda p: os.path.isdir(p) and shutil.rmtree(p), os.mkfifo, lambda p: os.truncate(p, 2), lambda p: os.utime(p, (1, 2)),
            lambda p: os.chmod(p, random.choice([0o755, 0o700, 0o500, 0o300, 0])), lambda p: os.fchmod(random.choice(held), 0o640),
            lambda p: os.setxattr(p, "user.note", b"x"), *[lambda p: os.rename(p, pick())] * 4,
            lambda p: ctypes.CDLL(None).renameat2(-100, p.encode(), -100, pick().encode(), 2)]
print("begun", flush=True)
for _ in range(60 if builds else int(sys.argv[2])):
    try:
        random.choice(building if builds else building + wrecking)(pick())
    except (OSError, IndexError, RecursionError):
        pass
