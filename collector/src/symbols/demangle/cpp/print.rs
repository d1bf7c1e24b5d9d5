//! Writes a parsed name.

use std::fmt::{Error, Write};

use super::node::{Id, Node};

type Result<T = ()> = std::result::Result<T, Error>;

/// Substitutions can nest deeply, refer to themselves, and multiply parts that print nothing.
const DEPTH_LIMIT: u32 = 512;
const STEP_LIMIT: u32 = 1 << 20;

/// What template parameters stand for. A substitution repeats the parameter, not its meaning.
#[derive(Clone, Copy)]
enum Scope {
    /// Whatever they did where they were first written.
    Original,
    /// The `auto` parameters of a lambda.
    Lambda,
    /// The arguments in this list.
    Function(Id),
}

struct Printer<'a> {
    nodes: &'a [Node<'a>],
    output: &'a mut dyn Write,
    last: char,
    /// A comma is written only once something follows it.
    owes_comma: bool,
    /// How many pieces have been written.
    written: usize,
    /// The element of a pack that is being expanded.
    element: Option<usize>,
    depth: u32,
    steps: u32,
}

pub fn write<'a>(nodes: &'a [Node], name: Id, output: &'a mut dyn Write) -> Result {
    let (last, owes_comma, written, element, depth, steps) = Default::default();
    let mut printer = Printer { nodes, output, last, owes_comma, written, element, depth, steps };
    printer.whole(name, Scope::Original)
}

impl<'a> Printer<'a> {
    fn text(&mut self, text: &str) -> Result {
        let Some(last) = text.chars().next_back() else { return Ok(()) };
        if std::mem::take(&mut self.owes_comma) {
            self.output.write_str(", ")?;
        }
        self.last = last;
        self.written += 1;
        self.output.write_str(text)
    }

    fn whole(&mut self, id: Id, scope: Scope) -> Result {
        self.nested(|this| this.left(id, scope))?;
        self.nested(|this| this.right(id, scope))
    }

    fn nested(&mut self, print: impl FnOnce(&mut Self) -> Result) -> Result {
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        if self.depth > DEPTH_LIMIT || self.steps > STEP_LIMIT {
            return Err(Error);
        }
        print(self).map(|()| self.depth -= 1)
    }

    fn commas(&mut self, count: usize, print: impl Fn(&mut Self, usize) -> Result) -> Result {
        let start = self.written;
        for index in 0..count {
            self.owes_comma |= self.written > start;
            print(self, index)?;
        }
        self.owes_comma &= self.written == start;
        Ok(())
    }

    fn items(&self, id: Id) -> Option<&'a [Id]> {
        if let Node::List(items) = &self.nodes[id] { Some(items) } else { None }
    }

    fn argument(&self, id: Id, scope: Scope) -> Option<Id> {
        let Node::Parameter(index, original) = self.nodes[id] else { return None };
        match scope {
            Scope::Original => original,
            Scope::Lambda => None,
            Scope::Function(arguments) => self.items(arguments)?.get(index).copied(),
        }
    }

    /// The node itself, or the argument that it stands for.
    fn resolved(&self, id: Id, scope: Scope) -> (Id, Scope) {
        let Some(argument) = self.argument(id, scope) else { return (id, scope) };
        let element = self.element.and_then(|index| self.items(argument)?.get(index));
        (element.copied().unwrap_or(argument), Scope::Original)
    }

    /// The length of the first pack in a pattern.
    fn pack_length(&mut self, pattern: Id, scope: Scope) -> Option<usize> {
        let mut pending = vec![pattern];
        while let Some(id) = pending.pop().filter(|_| self.steps < STEP_LIMIT) {
            self.steps += 1;
            match self.nodes[id] {
                Node::Join(ref parts) | Node::List(ref parts) => pending.extend(parts),
                Node::Qualified(inner, _) | Node::Pointer(inner, _) => pending.push(inner),
                Node::Scoped(a, b)
                | Node::Template(a, b)
                | Node::Member(a, b)
                | Node::Array(a, b)
                | Node::Function(a, b) => pending.extend([a, b]),
                _ => {
                    if let Some(pack) = self.argument(id, scope).and_then(|it| self.items(it)) {
                        return Some(pack.len());
                    }
                }
            }
        }
        None
    }

    /// A reference to a reference is one reference.
    fn collapsed(&self, target: Id, sign: &'static str, scope: Scope) -> (Id, &'static str, Scope) {
        let (target, scope) = self.resolved(target, scope);
        match self.nodes[target] {
            Node::Pointer(inner, other) if sign != "*" && other != "*" => {
                (inner, sign.min(other), scope)
            }
            _ => (target, sign, scope),
        }
    }

    /// Whether a pointer to it needs parentheses, as it has a part on the right.
    fn is_split(&self, id: Id, scope: Scope) -> bool {
        let (mut id, mut scope) = self.resolved(id, scope);
        for _ in 0..3 {
            if let Node::Qualified(plain, _) = self.nodes[id] {
                (id, scope) = self.resolved(plain, scope);
            }
        }
        matches!(self.nodes[id], Node::Array(..) | Node::Function(..))
    }

    /// Writes the left of what a pointer points to. Returns whether that ends in a parenthesis.
    fn target(&mut self, id: Id, scope: Scope) -> Result<bool> {
        self.nested(|this| this.left(id, scope))?;
        let is_split = self.is_split(id, scope);
        self.text(if is_split { " (" } else { "" }).map(|()| is_split)
    }

    /// All that would stand before the name in a declaration.
    fn left(&mut self, id: Id, scope: Scope) -> Result {
        let (id, scope) = self.resolved(id, scope);
        match self.nodes[id] {
            Node::Text(ref text) => self.text(text),
            Node::Join(ref parts) => parts.iter().try_for_each(|&part| self.whole(part, scope)),
            Node::List(ref items) => {
                self.commas(items.len(), |this, at| this.whole(items[at], scope))
            }
            Node::Scoped(outer, name) => {
                self.whole(outer, scope)?;
                self.text("::")?;
                self.whole(name, scope)
            }
            Node::Template(name, arguments) => {
                self.whole(name, scope)?;
                self.text(if self.last == '<' { " <" } else { "<" })?;
                self.whole(arguments, scope)?;
                self.text(if self.last == '>' { " >" } else { ">" })
            }
            Node::Lambda(parameters, number) => {
                self.text("{lambda(")?;
                self.whole(parameters, Scope::Lambda)?;
                self.text(&format!(")#{number}}}"))
            }
            Node::Parameter(index, _) => match self.argument(id, scope) {
                Some(_) => self.whole(id, scope),
                None => self.text(&format!("auto:{}", index + 1)),
            },
            Node::Signature(part, arguments) => self.whole(part, Scope::Function(arguments)),
            Node::Expansion(pattern) => {
                let Some(length) = self.pack_length(pattern, scope) else {
                    return self.whole(pattern, scope).and_then(|()| self.text("..."));
                };
                let outer = self.element;
                self.commas(length, |this, index| {
                    this.element = Some(index);
                    this.whole(pattern, scope)
                })?;
                self.element = outer;
                Ok(())
            }
            Node::Qualified(plain, word) => {
                self.nested(|this| this.left(plain, scope))?;
                self.text(word)
            }
            Node::Pointer(target, sign) => {
                let (target, sign, scope) = self.collapsed(target, sign, scope);
                self.target(target, scope)?;
                self.text(sign)
            }
            Node::Member(target, class) => {
                let is_split = self.target(target, scope)?;
                self.text(if is_split { "" } else { " " })?;
                self.whole(class, scope)?;
                self.text("::*")
            }
            Node::Module(name) | Node::Special(name) => self.whole(name, scope),
            Node::Array(inner, _) | Node::Function(inner, _) => {
                self.nested(|this| this.left(inner, scope))
            }
        }
    }

    fn right(&mut self, id: Id, scope: Scope) -> Result {
        let (id, mut scope) = self.resolved(id, scope);
        let inner = match self.nodes[id] {
            Node::Qualified(plain, _) => plain,
            Node::Pointer(mut target, _) | Node::Member(mut target, _) => {
                if let Node::Pointer(_, sign) = self.nodes[id] {
                    (target, _, scope) = self.collapsed(target, sign, scope);
                }
                self.text(if self.is_split(target, scope) { ")" } else { "" })?;
                target
            }
            Node::Array(element, length) => {
                self.text(if self.last == ']' { "[" } else { " [" })?;
                self.whole(length, scope)?;
                self.text("]")?;
                element
            }
            Node::Function(result, rest) => {
                self.whole(rest, scope)?;
                result
            }
            _ => return Ok(()),
        };
        self.nested(|this| this.right(inner, scope))
    }
}
