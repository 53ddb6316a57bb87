here = os.getcwd()
def bind(path, named=None):
    server = socket.socket(socket.AF_UNIX); server.bind(here + path); server.listen()
    assert server.getsockname() == here + (named or path), server.getsockname()
    socket.socket(socket.AF_UNIX).connect(here + path)
    os.unlink(here + path)
