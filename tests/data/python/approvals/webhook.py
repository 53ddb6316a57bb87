import http.server, json, time
class Handler(http.server.BaseHTTPRequestHandler):
    def reply(self, status, body):
        self.send_response(status); self.end_headers(); self.wfile.write(body)
    def do_GET(self): self.reply(200, b'served')
    def do_POST(self):
        body = self.rfile.read(int(self.headers['Content-Length']))
        print(body.decode())
        word = json.loads(body)['target'].split('/')[-1]
        if word == 'slow': time.sleep(60)
        self.reply(500 if word == 'error' else 200,
                   b'<html>' if word == 'junk' else b'{"decision": "%s"}' % (b'deny' if word == 'deny' else b'allow'))
server = http.server.ThreadingHTTPServer(('127.0.0.1', 0), Handler)
print(server.server_port)
server.serve_forever()
