# `outer` calls `heavy` and `light` at 3 to 1, for as many seconds of CPU time as its argument says.

def heavy
  total = turn = 0
  total ^= turn & 15 while (turn += 1) < 3000 # The hot line.
  total
end

def light
  total = turn = 0
  total ^= turn & 15 while (turn += 1) < 3000
  total
end

def clock = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

def outer(seconds)
  finish = clock + seconds
  while clock < finish
    [heavy, heavy, heavy, light, heavy, heavy, heavy, light]
  end
end

outer(Float(ARGV[0])) if $PROGRAM_NAME == __FILE__
