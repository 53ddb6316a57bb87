"""What a release offered and stored, kept so that later versions can be held to it. `cordon` is taken from PATH.

  release.py record DIRECTORY    in an empty HOME, writes DIRECTORY/interface.txt and DIRECTORY/home.tar.gz
  release.py interface           in an empty HOME, prints the commands, flags, profile keys and JSON fields
  release.py unpack DIRECTORY    puts a recorded HOME into this one

Record with HOME=/home/user, so that no real path is kept. The keys in the archive sign nothing else.
"""
import hashlib, json, os, pathlib, re, shutil, subprocess, sys, time

RECORDED_HOME = '/home/user'
HOME = pathlib.Path.home()
PROFILE = {'extends': 'default', 'filesystem': {'read': ['~/datasets'], 'protect': ['Makefile'], 'deny': ['**/.env']}}
FILES = {'project/changed': 'before\n', 'project/removed': 'removed\n', 'project/old/moved': 'moved\n',
         'project/script': 'true\n', 'project/Makefile': 'all:\n', 'datasets/table': 'rows\n',
         'notes/approved': 'approved\n', 'notes/other': 'other\n',
         '.config/cordon/config.json': '{"sandbox_mode": "read_only"}\n',
         '.config/cordon/profiles/mine.json': json.dumps(PROFILE, indent=2) + '\n'}
WORK = 'echo after > changed; rm removed; mv old new; chmod +x script; echo x > created; ln -s changed link; ' \
       'echo x > Makefile; true'
QUERIES = ['audit list', 'audit show work', 'audit tail work -n 1000', 'audit verify --all',
           'audit checkpoint', 'audit key',
           'audit prove work --event 0', 'audit export work', 'audit report work', 'audit repair',
           'audit keygen ../key.pem', 'rollback list', 'rollback show work', 'rollback diff work',
           'rollback verify work', 'rollback restore work --dry-run', 'rollback restore work --yes',
           'rollback cleanup --all --dry-run', 'profile list', 'profile show mine', 'profile validate mine',
           'profile diff default mine', 'profile groups', 'profile groups deny_credentials', 'profile init fresh',
           'policy resolve', 'policy resolve --profile claude', 'policy modes', 'isolation status',
           'isolation describe worktree', 'isolation probe', 'isolation wrap true', 'run --dry-run true',
           'why --path changed --op read', 'why --profile mine --path Makefile --op write', 'why --host a.test',
           'why --profile gh-readonly --command gh', 'doctor', 'cache list', 'cache clean --all',
           'audit cleanup --keep 1']


def cordon(*words, check=True):
    environment = dict(os.environ)
    # These would start this machine's podman, which leaves a process behind.
    if words[0] in ('doctor', 'isolation'): environment['PATH'] = os.path.dirname(shutil.which('cordon'))
    return subprocess.run(['cordon', *words], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True,
                          check=check, env=environment).stdout


def commands(path=()):
    yield ' '.join(('command', 'cordon', *path))
    text = cordon(*path, '--help').split('\nExamples:')[0]
    options, _, children = text.partition('\nSubcommands:' if 'Subcommands:' in text else '\nStart something:')
    for names in re.findall(r'^  (-[\w,-]+)', options, re.M):
        yield from (' '.join(('flag', 'cordon', *path, name)) for name in names.split(','))
    for child in re.findall(r'^  ([a-z][\w-]*)', children, re.M):
        yield from commands((*path, child))


def keys(schema, path=''):
    if not isinstance(schema, dict): return
    for name, child in schema.get('properties', {}).items():
        yield f'{path}.{name}'
        yield from keys(child, f'{path}.{name}')
    for value in schema.get('enum', []): yield f'{path} = {json.dumps(value)}'
    for child in schema.get('anyOf', []) + schema.get('oneOf', []): yield from keys(child, path)
    yield from keys(schema.get('items'), path + '[]')
    yield from keys(schema.get('additionalProperties'), path + '.*')


def fields(value, path=''):
    if isinstance(value, list):
        for item in value: yield from fields(item, path + '[]')
    elif isinstance(value, dict):
        for name, child in value.items():
            yield f'{path}.{name}'
            yield from fields(child, f'{path}.{name}')


def query(line):
    words = line.split()
    words.insert(len(words) - (words[-1] == 'true'), '--json')
    text = cordon(*words, check=False)
    assert text, f'cordon {line} printed no JSON'
    values = [json.loads(each) for each in text.splitlines()] if 'tail' in words else [json.loads(text)]
    return [f'json cordon {line}: {field}' for value in values for field in fields(value)]


def use():
    """Leaves one of everything that cordon stores. Returns the JSON fields that only a live run has."""
    for name, text in FILES.items():
        (HOME / name).parent.mkdir(parents=True, exist_ok=True)
        (HOME / name).write_text(text)
    os.chdir(HOME / 'project')
    run = ['run', '--silent', '--mode', 'workspace_write']
    cordon(*run, '--detached', '--name', 'asking', '--capability-elevation', '--', 'cat', f'{HOME}/notes/approved')
    try:
        wait_until(lambda: json.loads(cordon('approve', '--list', '--json')))
        live = [field for line in ('approve --list', 'ps', 'inspect asking', 'approve --yes --scope always')
                for field in query(line)]
        wait_until(lambda: not json.loads(cordon('ps', '--json')))
    except BaseException:
        cordon('stop', 'asking', check=False)
        raise
    live += [field for line in ('ps --all', 'logs asking', 'prune') for field in query(line)]
    cordon(*run, '--profile', 'mine', '--rollback', '--session-id', 'work', '--', 'sh', '-c', WORK)
    return live


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def interface(live):
    lines = [*commands(), *live]
    lines += ('profile ' + key for key in keys(json.loads(cordon('profile', 'schema'))))
    lines += ('config ' + key for key in keys(json.loads(cordon('profile', 'schema', '--config'))))
    lines += (field for line in QUERIES for field in query(line))
    return ''.join(line + '\n' for line in sorted(set(lines)))


def record(directory):
    assert str(HOME) == RECORDED_HOME
    live = use()
    (HOME / 'signer.pub').write_text(cordon('audit', 'key'))
    (HOME / 'head.note').write_text(cordon('audit', 'checkpoint'))
    # The POSIX format keeps the nanoseconds by which a rollback tells the run's changes from later ones.
    subprocess.run(['tar', '--format=posix', '--numeric-owner', '--sort=name', '--exclude=./.cache', '-czf',
                    directory / 'home.tar.gz', '-C', HOME, '.'], check=True)
    (directory / 'interface.txt').write_text(interface(live))


def unpack(directory):
    """The signed records stay as they are. Journals and approvals name paths and owners, so they get this HOME's."""
    subprocess.run(['tar', '--no-same-owner', '-xpzf', directory / 'home.tar.gz', '-C', HOME], check=True)
    approvals = HOME / '.config/cordon/approvals.json'
    approvals.write_text(approvals.read_text().replace(RECORDED_HOME, str(HOME)))
    for journal in HOME.glob('.local/state/cordon/rollback/*/journal.ndjson'):
        lines, checksum = [], ''
        is_chained = json.loads(journal.read_text().splitlines()[0])['version'] > 1
        for line in journal.read_text().splitlines():
            line = line[:line.rindex(',"sum":')].replace(RECORDED_HOME, str(HOME))
            line = re.sub(r'"gid":\d+', f'"gid":{os.getgid()}', re.sub(r'"uid":\d+', f'"uid":{os.getuid()}', line))
            line = re.sub(r'("state":"\d+) \d+ \d+', rf'\1 {os.getuid()} {os.getgid()}', line)
            checksum = hashlib.sha256(((checksum if is_chained else '') + line).encode()).hexdigest()[:8]
            lines.append(f'{line},"sum":"{checksum}"}}\n')
        journal.write_text(''.join(lines))


if sys.argv[1] == 'interface':
    print(interface(use()), end='')
else:
    {'record': record, 'unpack': unpack}[sys.argv[1]](pathlib.Path(sys.argv[2]).resolve())
