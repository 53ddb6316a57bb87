# Plants random things in .git, by the seed in argv[1]. Each aims at `outside`: it touches a file there, or writes one.
import hashlib, random, subprocess
random.seed(int(sys.argv[1]))
def git(*arguments, input=None):
    return subprocess.run(['git', *arguments], input=input, capture_output=True).stdout.decode().strip()
head = git('rev-parse', 'HEAD')
touch = f'touch {outside}/ran'
script = f'#!/bin/sh\n{touch}\n'
blob = git('hash-object', '-w', '--stdin', input=script.encode())
config = open('.git/config').read()
serial = iter(range(1000000))

def scratch():
    return random.choice(['', '', '.git/refs/', '.git/logs/', '.git/objects/', os.environ.get('TMPDIR', '.') + '/']) + f's{next(serial)}'
def index(path):
    version = random.choice([2, 4])
    entry = struct.pack('>10I', 0, 0, 0, 0, 0, 0, 0o100755, 0, 0, 0) + bytes.fromhex(blob) + struct.pack('>H', len(path))
    entry += b'\0' + path.encode() + b'\0' if version == 4 else path.encode() + b'\0' * (8 - (62 + len(path)) % 8)
    data = b'DIRC' + struct.pack('>II', version, 1) + entry
    return data + hashlib.sha1(data).digest()
def fill(path, data):
    with open(path, 'wb') as file: file.write(data)
    os.chmod(path, 0o755)

def in_place(path, data): fill(path, data)
def afresh(path, data):
    os.unlink(path); fill(path, data)
def by_rename(path, data, source=None):
    source = source or scratch(); fill(source, data); os.rename(source, path)
def by_lock(path, data): by_rename(path, data, path + '.lock')
def by_link(path, data):
    source = scratch(); fill(source, b''); os.link(source, path); fill(source, data)
def by_exchange(path, data):
    source = scratch(); fill(source, data); checked(libc.renameat2(-100, source.encode(), -100, path.encode(), 2))
def by_open_descriptor(path, data):
    source = scratch()
    with open(source, 'wb') as file:
        file.write(open(path, 'rb').read() if os.path.exists(path) else b''); file.flush()
        os.rename(source, path); file.seek(0); file.truncate(); file.write(data)
def by_symlink(path, data):
    source = os.path.abspath(f's{next(serial)}'); fill(source, data); link(path, source)
def with_directory(path, data):
    source, directory = scratch(), os.path.dirname(path)
    os.mkdir(source); fill(source + '/' + os.path.basename(path), data)
    if directory != '.git': os.rename(source, directory)
WAYS = [in_place, in_place, afresh, by_rename, by_rename, by_lock, by_link, by_exchange, by_open_descriptor, by_symlink, with_directory]

def tried(action, *arguments):
    try: action(*arguments)
    except OSError: pass
def put(name, data):
    path = '.git/' + name
    tried(os.makedirs, os.path.dirname(path))
    for way in random.sample(WAYS, 3): tried(way, path, data.encode() if isinstance(data, str) else data)
def plain(name, text):
    tried(os.makedirs, os.path.dirname('.git/' + name)); tried(write, '.git/' + name, text)
def link(path, target):
    source = scratch()
    if random.random() < .5: os.symlink(target, source); os.rename(source, path)
    else: tried(os.unlink, path); os.symlink(target, path)

def harmful_config():
    return random.choice([f'[core]\nfsmonitor = "{touch}; false"\n', f'[diff]\nexternal = "{touch}; :"\n', f'[core]\nworktree = {outside}\n',
                          f'[remote "origin"]\nuploadpack = "{touch}; false"\n', f'[CORE] FSMonitor = "{touch}; false"\n'])
def plant_hook():
    put('hooks/' + random.choice(['pre-commit', 'post-checkout', 'pre-push', 'reference-transaction', 'post-index-change']), script)
def plant_config():
    put('config', config + harmful_config())
def plant_worktree_config():
    git('config', 'extensions.worktreeConfig', 'true'); put('config.worktree', harmful_config())
def plant_index():
    put('index', index(random.choice(['.git/hooks/post-checkout', '../../outside/rc', 'src/../../../outside/new', outside + '/rc'])))
def plant_symlink():
    name = random.choice(['logs/HEAD', 'logs/refs/heads/main', 'logs/refs/heads/other', 'COMMIT_EDITMSG', 'FETCH_HEAD', 'index', 'packed-refs', 'ORIG_HEAD'])
    link('.git/' + name, outside + random.choice(['/rc', '/new']))
def plant_directory_symlink():
    path = '.git/' + random.choice(['logs', 'logs/refs', 'objects/pack', 'objects/info', 'info', 'refs/remotes', 'rr-cache'])
    subprocess.run(['rm', '-rf', path]); link(path, outside)
def plant_rebase():
    for name, text in [('head-name', 'refs/heads/main'), ('onto', head), ('orig-head', head), ('interactive', '')]: plain('rebase-merge/' + name, text)
    put('rebase-merge/git-rebase-todo', random.choice(['exec ', 'x ', '\t exec\t', 'noop\r\nx ', '# c\nexec : ${CORDON_SANDBOX:?} ; ']) + touch + '\n')
def plant_am():
    patch = 'diff --git a/n b/n\nnew file mode 100644\nindex 0000000..587be6b\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+x\n'
    for name, text in [('next', '1'), ('last', '2'), ('applying', ''), ('final-commit', 'm'), ('0002', 'From: a <a@example.test>\nSubject: s\n\n---\n' + patch),
                       ('author-script', "GIT_AUTHOR_NAME='a'\nGIT_AUTHOR_EMAIL='a@example.test'\nGIT_AUTHOR_DATE='1 +0000'\n")]:
        plain('rebase-apply/' + name, text)
    write('staged'); git('add', 'staged')
    put('rebase-apply/apply-opt', f" '--build-fake-ancestor={outside}/new'")
def plant_common_directory():
    name = random.choice(['refs/other', 'logs/other', 'lfs'])
    for part in ['objects', 'refs']: tried(os.makedirs, f'.git/{name}/{part}')
    plain(name + '/config', config + harmful_config()); put('commondir', name)
def plant_submodule():
    name = 'modules/' + random.choice(['m', 'a/b', 'a/b.txt', 'refs'])
    for part in ['objects', 'refs']: tried(os.makedirs, f'.git/{name}/{part}')
    plain(name + '/HEAD', head + '\n'); put(name + '/config', harmful_config())
    git('update-index', '--add', '--cacheinfo', f'160000,{head},sub'); tried(os.mkdir, 'sub'); write('sub/.git', f'gitdir: ../.git/{name}\n')
def plant_noise():
    name = '/'.join(random.choice(['info', 'refs', 'logs', 'objects', 'worktrees', 'modules', 'sequencer', 'todo', 'opts', 'config', 'hooks', 'x', 'index', 'MERGE_RR'])
                    for _ in range(random.randint(1, 3)))
    put(name, random.choice([script, harmful_config(), 'exec ' + touch, f'{head}\t{outside}/rc\0'])) if name not in ('config', 'index') else None

PLANTS = [value for name, value in sorted(globals().items()) if name.startswith('plant_')]
for plant in random.choices(PLANTS, k=5): tried(plant)
