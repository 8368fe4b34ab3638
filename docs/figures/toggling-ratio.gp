eval panels(2, 2)
set xlabel "r"
set xrange [0:3]
curves = "for [i = 1:3] data('toggling-ratio') using 'r':(where('p', word(ps, i), y)) lt i title 'p = ' . word(ps, i)"
ps = "0.1 0.5 0.9"

set title "Mean time, in turns"
y = "mean_time"
set yrange [100:230]
set key at graph 0.02, 1.0 maxrows 3 width -6
plot @curves, 185 lt 5 dt 2 title "the paper's oblivious", 150 lt 5 dt 3 title "the paper's safe"
unset key
set title "Longest time, in turns"
y = "longest_time"
plot @curves, 185 lt 5 dt 2, 200 lt 5 dt 3
set title "Wasted turns"
y = "wasted"
set yrange [0:*]
plot @curves
set title "Use of the units in good turns, %"
y = "use_percent"
set yrange [45:100]
plot @curves, 91.6 lt 5 dt 2, 49.8 lt 5 dt 3
