import contextlib, select
MOVE_DIRECTORY = [lambda: os.rename('sub/d', 'kept/d'), lambda: os.rename('kept/d', 'sub/d')]
SWAP_FOR_SYMLINK = [lambda: os.symlink('mine', 'link'), lambda: os.rename('link', 'source'),
                    lambda: os.mknod('file'), lambda: os.rename('file', 'source')]
def meddle(steps):
    while not select.select([0], [], [], 0)[0]:
        for step in steps:
            with contextlib.suppress(OSError): step()
