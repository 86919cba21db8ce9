// `Outer` calls `Heavy` and `Light` at 3 to 1, for as many seconds of CPU time as its argument says.
using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;

static class Ratio
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Heavy(long total)
    {
        for (int turn = 0; turn < 300_000; turn++) total = total * 31 ^ total >> 7;
        return total;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Light(long total)
    {
        for (int turn = 0; turn < 100_000; turn++) total = total * 31 ^ total >> 7;
        return total;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Outer(long total)
    {
        for (int round = 0; round < 50; round++) total = Light(Heavy(total + round));
        return total;
    }

    static void Main(string[] words)
    {
        Console.WriteLine("started");
        long total = 1;
        while (Process.GetCurrentProcess().TotalProcessorTime.TotalSeconds < int.Parse(words[0])) total = Outer(total);
    }
}
