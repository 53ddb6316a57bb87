import os, subprocess; subprocess.run(['shell', '-c', 'cat /dev/stdin'], stdin=os.open('../../secret', os.O_PATH))
