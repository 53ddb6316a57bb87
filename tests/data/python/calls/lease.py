# `stall()` leaves a child waiting to open a file whose lease is held until `release()`.
def stall(change=lambda: os.open('leased', os.O_WRONLY), on_break=lambda: None):
    global release
    write('leased'); fd = os.open('leased', os.O_RDONLY)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO]); fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    child = os.fork()
    if child == 0: change(); os._exit(0)
    signal.sigwait([signal.SIGIO])
    def release():
        assert os.waitpid(child, os.WNOHANG) == (0, 0)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK); os.close(fd)
        assert os.waitpid(child, 0)[1] == 0
