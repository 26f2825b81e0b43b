// Package cow holds the black-box tests of ownership and of the grouped flush: the
// race that two writers must not have, misuse that must not compile, and fuzzers.
package cow
