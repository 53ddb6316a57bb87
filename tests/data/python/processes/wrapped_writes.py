for each in ["write('mine')", "write(outside + '/file')", "os.truncate(outside + '/file', 0)", "os.open(outside + '/file', os.O_TRUNC)",
             "os.listdir(home)", "socket.socket()"]: attempt(each)
