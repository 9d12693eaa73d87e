// Package harness holds what the three benchmark commands share: rounds, tables,
// child processes and the choice of what to run.
package harness

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
)

// Main runs a command with a context that an interrupt ends. It exits if the command fails.
func Main(run func(ctx context.Context, out io.Writer, args []string) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// Choose returns the choices that a comma-separated list names, or all if the
// list is empty. A part of a name also matches: "fill" and "fixed" choose "fill/fixed".
func Choose[T fmt.Stringer](kind, list string, all []T) ([]T, error) {
	if list == "" {
		return all, nil
	}
	chosen := map[string]bool{}
	for pattern := range strings.SplitSeq(list, ",") {
		found := false
		for _, name := range Names(all) {
			if strings.Contains("/"+name+"/", "/"+pattern+"/") {
				chosen[name], found = true, true
			}
		}
		if !found {
			return nil, unknown(kind, pattern, all)
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(choice T) bool { return !chosen[choice.String()] }), nil
}

// Find returns the choice that has exactly this name.
func Find[T fmt.Stringer](kind, name string, all []T) (found T, err error) {
	i := slices.Index(Names(all), name)
	if i < 0 {
		return found, unknown(kind, name, all)
	}
	return all[i], nil
}

// Names returns the name of each choice.
func Names[T fmt.Stringer](all []T) (names []string) {
	for _, choice := range all {
		names = append(names, choice.String())
	}
	return names
}

func unknown[T fmt.Stringer](kind, name string, all []T) error {
	return fmt.Errorf("there is no %s %q; choose from %v", kind, name, all)
}
