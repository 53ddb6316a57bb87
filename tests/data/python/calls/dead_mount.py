# Executes its arguments beside a FUSE mount on ./dead whose server never answers.
checked(libc.unshare(0x20000)); checked(libc.mount(None, b'/', None, 0x44000, None))
os.mkdir('dead'); fuse = os.open('/dev/fuse', os.O_RDWR)
checked(libc.mount(b'none', b'dead', b'fuse', 0, b'fd=%d,rootmode=40000,user_id=0,group_id=0' % fuse))
sys.exit(os.spawnvp(os.P_WAIT, sys.argv[1], sys.argv[1:]))
