eval panels(1, 3)
protocols = "handshake flags"
curves = "for [i = 1:2] data(file) using x:(where('protocol', word(protocols, i), 'mean_steps')) lt i title word(protocols, i) . ', mean', for [i = 1:2] data(file) using x:(where('protocol', word(protocols, i), 'p99_steps')) lt i dt 2 title word(protocols, i) . ', p99'"
set logscale y
set yrange [10:1e7]
set ytics ("10" 10, "100" 100, "1k" 1e3, "10k" 1e4, "100k" 1e5, "1M" 1e6)
set xtics 1

set title "Steps to a grant, by k (v = 2)"
set xlabel "k"
file = "granting-k"; x = "k"
plot @curves
unset key
set title "By v (k = 2)"
set xlabel "v"
file = "granting-v"; x = "v"
plot @curves
set title "By size (k = v = 2)"
set xlabel "users"
set logscale x
set xrange [70:140000]
set xtics ("100" 100, "1k" 1e3, "10k" 1e4, "100k" 1e5)
file = "granting-users"; x = "users"
plot @curves
