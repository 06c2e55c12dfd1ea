package params

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/parser"
)

const (
	// maxBuiltType bounds the types that an expression builds.
	maxBuiltType = 64
	// maxCheckerWork bounds the sum of the squares of the expressions' numbers of
	// terms, since type-checking one takes quadratic time.
	maxCheckerWork = 2_000_000
)

// screenExpression refuses CEL that would be slow to type-check. The checker
// cannot be interrupted, and each step of x.map(a, {a: a}).map(a, {a: a})
// doubles its work.
func (c *ruleCompiler) screenExpression(text string) error {
	if len(text) > maxExpressionBytes {
		return fmt.Errorf("may not have more than %d bytes", maxExpressionBytes)
	}
	if strings.TrimSpace(text) == "" {
		return nil
	}
	p, err := parser.NewParser(parser.EnableOptionalSyntax(true), parser.EnableIdentEscapeSyntax(true))
	if err != nil {
		return fmt.Errorf("start the CEL parser: %w", err)
	}
	tree, issues := p.Parse(common.NewTextSource(text))
	if len(issues.GetErrors()) > 0 {
		return errors.New("compilation failed: " + withHint(issues.ToDisplayString()))
	}
	terms := 0
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() != ast.LiteralKind {
			terms++
		}
	}))
	if c.checkerWork+terms*terms > maxCheckerWork {
		return errors.New("the schema's expressions have too many terms; split long ones into several rules")
	}
	c.checkerWork += terms * terms
	if builtType(tree.Expr(), map[string]int{}) > maxBuiltType {
		return errors.New("builds lists or maps that are nested too deeply")
	}
	return nil
}

// builtType overestimates the size of the largest type within e, given the
// sizes of the variables. It stops counting just past maxBuiltType.
func builtType(e ast.Expr, variables map[string]int) int {
	size := 1
	switch e.Kind() {
	case ast.IdentKind:
		size = max(size, variables[e.AsIdent()])
	case ast.SelectKind:
		size = builtType(e.AsSelect().Operand(), variables)
	case ast.ListKind:
		size += largestBuiltType(e.AsList().Elements(), variables)
	case ast.MapKind:
		var keys, values []ast.Expr
		for _, entry := range e.AsMap().Entries() {
			keys, values = append(keys, entry.AsMapEntry().Key()), append(values, entry.AsMapEntry().Value())
		}
		size += largestBuiltType(keys, variables) + largestBuiltType(values, variables)
	case ast.StructKind:
		for _, entry := range e.AsStruct().Fields() {
			size = max(size, builtType(entry.AsStructField().Value(), variables))
		}
	case ast.CallKind:
		size = builtByCall(e.AsCall(), variables)
	}
	return min(size, maxBuiltType+1)
}

func builtByCall(call ast.CallExpr, variables map[string]int) int {
	args := call.Args()
	if !call.IsMemberFunction() {
		return largestBuiltType(args, variables)
	}
	target := builtType(call.Target(), variables)
	if len(args) < 2 || args[0].Kind() != ast.IdentKind {
		return max(target, largestBuiltType(args, variables))
	}
	// This may be a macro, whose leading arguments name parts of the target.
	variables = maps.Clone(variables)
	for _, arg := range args[:min(2, len(args)-1)] {
		if arg.Kind() == ast.IdentKind {
			variables[arg.AsIdent()] = max(target, variables[arg.AsIdent()])
		}
	}
	body := largestBuiltType(args, variables)
	if call.FunctionName() == "transformMap" {
		return target + body
	}
	return max(target, body)
}

func largestBuiltType(list []ast.Expr, variables map[string]int) int {
	size := 1
	for _, e := range list {
		size = max(size, builtType(e, variables))
	}
	return size
}
