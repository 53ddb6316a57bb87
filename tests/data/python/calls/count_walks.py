# Prints how often ./deep/er is opened until its input ends. Closings keep the events apart.
watch = libc.inotify_init1(os.O_NONBLOCK); libc.inotify_add_watch(watch, b'deep/er', 0x30)
print('watching'); sys.stdin.read()
print(sum(mask & 0x20 != 0 for _, mask, _, _ in struct.iter_unpack('iIII', os.read(watch, 65536))))
