eval panels(1, 2)
protocols = "handshake flags ticket allot"
set title "Share of the grants, %"
set xlabel "priority"
set xrange [0.1:1.15]
set xtics 0.25
set yrange [0:50]
set boxwidth 0.04
set style fill solid noborder
plot for [i = 1:4] data("shares") using (column("priority") + 0.045 * (i - 2.5)):(where("protocol", word(protocols, i), "share_percent")) with boxes lt i title word(protocols, i), \
    "" using "priority":"expected_percent":(0.11) with xerrorbars lt 5 ps 0 title "by priority"

set title "Overlapping uses of one resource"
set xlabel "speeds"
set xrange [-0.6:3.6]
set yrange [0:*]
set boxwidth 0.35
set xtics ("equal" 0, "unequal" 1, "adverse" 2, "untame" 3)
set offsets 0, 0, graph 0.1, 0
place(i) = int(column(0)) % 4 + 0.38 * (i - 1.5)
plot for [i = 1:2] data("granting-speeds") using (place(i)):(where("protocol", word(protocols, i), "overlaps")) with boxes lt i title word(protocols, i), \
    for [i = 1:2] "" using (place(i)):(where("protocol", word(protocols, i), "overlaps")):(strcol("overlaps")) with labels offset 0, 0.6 notitle
