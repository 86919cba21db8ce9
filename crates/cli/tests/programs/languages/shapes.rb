# Ways to get to Ruby code. The first argument names one, which runs for about half a second of CPU time.

require_relative "ratio"

def in_block = [1, 2].sort_by { outer(0.25) || 0 }

def threads = [Thread.new { outer(0.25) }, Thread.new { in_block }].each(&:join)

def work_of_a = 100.times.sum
def work_of_b = 100.times.sum
def task_a = loop { work_of_a; Fiber.yield }
def task_b = loop { work_of_b; Fiber.yield }

def fibers
  both = [Fiber.new { task_a }, Fiber.new { task_b }]
  finish = clock + 0.5
  both.each(&:resume) while clock < finish
end

send(ARGV[0])
