# Interpreter load with reference counts: nested hashes, splitting, sorting and serialising.
use strict;
use warnings;
use Data::Dumper;

my $total = 0;
for my $turn (1 .. 4) {
    my %index;
    for my $line (1 .. 8_000) {
        my @words = split / /, "alpha$line beta@{[ $line % 997 ]} gamma$turn";
        push @{ $index{$_}{lines} }, "$turn:$line" for @words;
    }
    $total += length Dumper({ map { $_ => $index{$_} } sort keys %index });
}
print "$total\n";
