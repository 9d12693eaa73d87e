// Doccheck keeps the Markdown files below the current folder honest: each Go
// block must be quoted from a Go file, and each relative link must lead somewhere.
package main

import (
	"fmt"
	"io/fs"
	"log"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	goBlock      = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```")
	anyCode      = regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	relativeLink = regexp.MustCompile(`\]\(([^):#]+)(?:#[^)]*)?\)`)
)

func main() {
	problems, err := check(os.DirFS("."))
	if err != nil {
		log.Fatal(err)
	}
	if len(problems) > 0 {
		log.Fatal(strings.Join(problems, "\n"))
	}
}

func check(tree fs.FS) (problems []string, err error) {
	var sources []string
	err = eachFile(tree, ".go", func(_, text string) { sources = append(sources, squeeze(text)) })
	if err != nil {
		return nil, err
	}
	err = eachFile(tree, ".md", func(name, text string) {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			quote := squeeze(block[1])
			if !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, quote) }) {
				problems = append(problems, fmt.Sprintf("%s: no Go file has the block %.60q", name, quote))
			}
		}
		for _, link := range relativeLink.FindAllStringSubmatch(anyCode.ReplaceAllString(text, ""), -1) {
			if _, err := fs.Stat(tree, path.Join(path.Dir(name), link[1])); err != nil {
				problems = append(problems, fmt.Sprintf("%s: the link to %s is broken", name, link[1]))
			}
		}
	})
	return problems, err
}

// squeeze makes indentation and alignment irrelevant.
func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

func eachFile(tree fs.FS, ext string, visit func(name, text string)) error {
	return fs.WalkDir(tree, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ext {
			return err
		}
		text, err := fs.ReadFile(tree, name)
		visit(name, string(text))
		return err
	})
}
