for each in ["fcntl.ioctl(0, termios.TIOCSTI, b'x')", "call(29 if os.uname().machine == 'aarch64' else 16, 0, termios.TIOCSTI | 1 << 32, b'x')",
             "os.open(other, os.O_RDWR)", "os.open(other, os.O_RDONLY)", "os.open('/dev/tty', os.O_RDWR)", "os.open(os.ttyname(0), os.O_RDWR)"]: attempt(each)
