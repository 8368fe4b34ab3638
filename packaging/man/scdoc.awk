# Turns a page of docs/ into scdoc(5), so that the reference is written once. It reads pages.txt,
# then the Markdown of `page`. Tables become lists, which suit a narrow terminal.

# The man page for a link's target, such as daemon.md#users, or "".
function man_page(target) {
    sub(/\.md.*/, "", target)
    return target in name && target != page ? "*" name[target] "*(" section[target] ")" : ""
}

function escaped(text) {
    gsub(/[\\*_+]/, "\\\\&", text)
    return text
}

# Code is bold, and a link is its words and the man page that it leads to.
function inline(text,    out, found, parts) {
    while (match(text, /`[^`]+`|!?\[([^]`]|`[^`]+`)*\]\([^)]+\)|\*\*?/)) {
        out = out escaped(substr(text, 1, RSTART - 1))
        found = substr(text, RSTART, RLENGTH)
        text = substr(text, RSTART + RLENGTH)
        if (found ~ /^`/) {
            out = out "*" escaped(substr(found, 2, length(found) - 2)) "*"
        } else if (found ~ /^\[/) {
            split(substr(found, 2), parts, /\]\(/)
            out = out inline(parts[1]) (man_page(parts[2]) ? " (see " man_page(parts[2]) ")" : "")
        }
    }
    return out escaped(text)
}

function print_text(prefix, text) {
    print prefix (text ~ /^[][|;#`]/ ? "\\" : "") text
}

function end_paragraph() {
    if (paragraph != "")
        print_text(bullet, inline(paragraph))
    paragraph = bullet = ""
}

# The first cell is the term. Where several follow, each is put after its heading.
function print_row(row,    cells, count, i, lines) {
    gsub(/\\\|/, "\001", row)
    count = split(row, cells, / *\| */) - 1
    for (i = 2; i <= count; i++) {
        gsub(/\001/, "|", cells[i])
        cells[i] = inline(cells[i])
        if (!is_in_table)
            heading[i] = cells[i] == "" || count == 3 ? "" : cells[i] ": "
        else if (i > 2 && cells[i] != "")
            lines = lines (lines == "" ? "" : "++\n") heading[i] cells[i]
    }
    if (is_in_table) {
        print_text("", cells[2])
        print_text("\t", lines "\n")
    }
    is_in_table = 1
}

NR == FNR {
    name[$1] = $2
    section[$1] = $3
    if ($1 != page) {
        see_also = see_also (see_also ? ", " : "") man_page($1)
        next
    }
    print $2 "(" $3 ") \"allot\"\n\n# NAME\n"
    $1 = $3 = ""
    sub(/^ [^ ]+  /, name[page] " - ")
    print $0 "\n\n# DESCRIPTION"
    next
}

/^ *```/ { end_paragraph(); is_in_code = !is_in_code; print "```"; next }
is_in_code { gsub(/\\/, "&&"); print; next }
/^\|[-:| ]+$/ { next }
/^\|/ { print_row($0); next }
{ is_in_table = 0 }
/^# / { next }
/^## / { print "# " toupper(substr($0, 4)); next }
/^###+ / { sub(/^#+/, "##"); print; next }
/^$/ { end_paragraph(); print; next }
/^ *(-|[0-9]+\.) / { end_paragraph(); bullet = $1 == "-" ? "- " : ". "; sub(/^ *[^ ]+/, "") }
{ sub(/^ +/, ""); paragraph = paragraph (paragraph == "" ? "" : " ") $0 }

END { end_paragraph(); print "\n# SEE ALSO\n\n" see_also }
