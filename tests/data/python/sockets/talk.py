def talk(family, address, to=None, **options):
    server = socket.socket(family); server.bind(address); server.listen()
    name = server.getsockname()
    # Where unshare is refused, the supervisor cannot bind from the caller's directory, and a relative name is not kept.
    if family == socket.AF_UNIX and address and (address != 'relative' or libc.unshare(0x200) == 0): assert os.fsdecode(name) == address
    if os.fork() == 0:
        client = socket.create_connection((to, name[1])) if to else socket.socket(family)
        if not to: client.connect(name)
        client.send(b'hi'); os._exit(0)
    assert os.wait()[1] == 0 and server.accept()[0].recv(2) == b'hi'
