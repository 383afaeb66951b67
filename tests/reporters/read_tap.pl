# Prints as JSON what TAP::Parser, the reader inside `prove`, makes of the TAP on stdin.
use strict;
use warnings;
use JSON::PP;
use TAP::Parser;

my $parser = TAP::Parser->new({ tap => do { local $/; <STDIN> } });
my @details;
while (my $result = $parser->next) {
    push @details, $result->data if $result->is_yaml;
}
print JSON::PP->new->encode({
    passed  => [ map { $_ + 0 } $parser->passed ],
    failed  => [ map { $_ + 0 } $parser->failed ],
    errors  => [ $parser->parse_errors ],
    details => \@details,
});
