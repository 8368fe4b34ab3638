eval panels(2, 3)
set xlabel "nodes"
set logscale x 2
set xrange [4:128]
cell(protocol, order, y) = strcol("order") eq order ? where("protocol", protocol, y) : NaN
protocols = "data('groups') using 'nodes':(cell('broadcast', 'value', y)) lt 1 title 'broadcast', '' using 'nodes':(cell('home', 'value', y)) lt 2 title 'home'"
names = "value fair fifo"
orders = "for [i = 1:3] data('groups') using 'nodes':(cell('broadcast', word(names, i), y)) lt (i == 1 ? 1 : i + 1) title word(names, i)"

set title "Messages an entry"
y = "messages"
set logscale y
set yrange [1:1000]
plot @protocols, 2 * (x - 1) + 1 lt 5 dt 2 title "the paper's 2(n-1)+1"
set title "Largest message, in bytes"
y = "most_bytes"
set yrange [10:10000]
plot @protocols
set title "Hops between sessions"
y = "change"
unset logscale y
set yrange [0:3]
plot @protocols, 1 lt 5 dt 2 title "the paper's 1"

set title "Mean number inside (broadcast)"
y = "inside"
set yrange [0:*]
plot @orders
set logscale y
set yrange [10:10000]
set title "Mean wait, in hops"
y = "wait"
plot @orders
set title "Mean wait at priority 0.9, in hops"
y = "urgent_wait"
plot @orders
