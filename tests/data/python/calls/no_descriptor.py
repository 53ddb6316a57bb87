write('data', 'precious')
def starved(flags, path):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, hard))
    try: os.open(path, flags)
    finally: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
