while 'd' not in dir():
    try: d = os.open('sub/d', os.O_PATH)
    except OSError: pass
