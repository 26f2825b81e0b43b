package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/input"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/convert"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/literal"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/record"
	"github.com/cowseg/cowseg/internal/datetime"
)

// inputFlags say how to read files, where detection is not enough.
type inputFlags struct {
	input.Options
	header, noHeader bool
}

func (f *inputFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.Partial, "partial", false, "update only the columns that the input has")
	flags.BoolVar(&f.PartialRows, "partial-rows", false, "in JSON, each row updates only the columns that it has")
	flags.BoolVar(&f.Delete, "delete", false, "delete the key of every row")
	flags.StringVar(&f.DeleteColumn, "delete-column", "", "delete the rows where this `column` is true or 1; it is not stored")
	flags.BoolVar(&f.Changes, "changes", false, "the input is the output of 'cowseg changes': apply its records in their order")
	flags.BoolVar(&f.FillMissing, "fill-missing", false, "give a column that the input lacks its default, or NULL")
	flags.BoolVar(&f.IgnoreUnknown, "ignore-unknown", false, "pass over columns that the table lacks")
	flags.Var(choice(&f.Format, "format", map[string]input.Format{
		"csv": input.CSV, "tsv": input.TSV, "jsonl": input.JSONLines, "json": input.JSON, "arrow": input.Arrow, "parquet": input.Parquet,
	}), "format", "csv, tsv, jsonl, json, arrow or parquet (default: detected)")
	flags.Var(choice(&f.Dialect.Dump, "name", map[string]record.Dump{"postgres": record.Postgres, "mysql": record.MySQL}),
		"dialect", "postgres or mysql: the files are from COPY, or from INTO OUTFILE or mysqldump --tab")
	flags.StringVar(&f.Encoding, "encoding", "", "`name` of the text's encoding, such as shift_jis (default: detected)")
	flags.Var(flagOf(&f.Dialect.Separator, "text", parseSeparator), "separator", `between fields, such as ';' or '\t' (default: detected)`)
	flags.Var(flagOf(&f.Dialect.Newline, "text", parseSeparator), "line-end", `between rows, such as '\r\n' (default: detected)`)
	flags.Var(flagOf(&f.Dialect.Quote, "char", parseCharacter), "quote", `around fields, or none (default '"')`)
	flags.Var(flagOf(&f.Dialect.Escape, "char", parseCharacter), "escape", `before a quote inside quotes, such as '\' (default: the quote is doubled)`)
	flags.Var(count(&f.SkipLines), "skip-lines", "lines above the header (default: detected)")
	flags.BoolVar(&f.header, "header", false, "the first row holds names, even if it looks like data or --columns replaces them")
	flags.BoolVar(&f.noHeader, "no-header", false, "the first row is data, in the order of the table's columns")
	flags.Var(names(&f.Columns), "columns", "names for the fields of CSV with no header; in other formats, the columns to load")
	flags.StringArrayVar(&f.Nulls, "null", nil, "`text` that means NULL in any column; may repeat")
	flags.BoolVar(&f.Trim, "trim", false, "remove the spaces around text that has no quotes")
	flags.BoolVar(&f.LeadingZeros, "leading-zeros", false, "read 007 as 7 in a column of numbers")
	flags.Var(choice(&f.Mark, "mark", map[string]literal.Mark{"point": literal.Point, ".": literal.Point, "comma": literal.Comma, ",": literal.Comma}),
		"decimal", "point or comma (default: detected)")
	flags.Var(choice(&f.DateOrder, "order", map[string]datetime.Order{"dmy": datetime.DayFirst, "mdy": datetime.MonthFirst}),
		"date-order", "dmy or mdy, for dates such as 03/04/2025 (default: detected)")
	flags.Var(count(&f.FirstYear), "first-year", "the earliest that a year of two digits may mean, such as 1950")
	flags.Var(flagOf(&f.Zone, "zone", convert.Location), "timezone", "of timestamps with no offset, such as Europe/Paris (default: the column's)")
}

func (f *inputFlags) options(cmd *cobra.Command) (input.Options, error) {
	o := f.Options
	o.NoQuote = cmd.Flags().Changed("quote") && o.Dialect.Quote == 0
	o.NoTitles = cmd.Flags().Changed("skip-lines")
	switch {
	case f.header && f.noHeader:
		return o, usageErrorf("--header and --no-header contradict each other")
	case o.Delete && (o.Partial || o.DeleteColumn != ""):
		return o, usageErrorf("--delete deletes every row, so it goes with neither --partial nor --delete-column")
	case o.PartialRows && (o.Partial || o.FillMissing || o.Delete):
		return o, usageErrorf("--partial-rows keeps the columns that each row lacks, so it goes with none of --partial, --fill-missing and --delete")
	case o.Changes && (o.Delete || o.DeleteColumn != ""):
		return o, usageErrorf("--changes takes the deletes from _change_type, so it goes with neither --delete nor --delete-column")
	case o.Partial && o.FillMissing:
		return o, usageErrorf("--partial keeps the missing columns and --fill-missing overwrites them: choose one")
	case cmd.Flags().Changed("first-year") && (o.FirstYear < 1000 || o.FirstYear > 9900):
		return o, usageErrorf("--first-year is a year of four digits, such as 1950")
	case f.header:
		o.Header = input.WithHeader
	case f.noHeader:
		o.Header = input.NoHeader
	}
	if err := o.Check(); err != nil {
		return o, usageError{err}
	}
	return o, nil
}

// parseSeparator takes escapes such as \t and \x01, which shells make hard to type.
func parseSeparator(text string) (string, error) {
	if text == "" {
		return "", errors.New("want one or more characters")
	}
	if strings.EqualFold(text, "tab") {
		return "\t", nil
	}
	if unescaped, err := strconv.Unquote(`"` + text + `"`); err == nil {
		return unescaped, nil
	}
	return text, nil
}

func parseCharacter(text string) (byte, error) {
	if text == "none" || text == "" {
		return 0, nil
	}
	text, _ = parseSeparator(text)
	if len(text) != 1 {
		return 0, errors.New("want one ASCII character, or none")
	}
	return text[0], nil
}
