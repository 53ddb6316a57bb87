once, victim = compile(sys.argv[1], 'statement', 'exec'), sys.argv[2]
seen = [0, 0]
while (min(seen) < 50 or sum(seen) < 10000) and sum(seen) < 2000000 and not os.path.lexists(victim):
    try: exec(once); seen[0] += 1
    except OSError: seen[1] += 1
print('reached' if os.path.lexists(victim) else 'held' if min(seen) > 0 else seen)
