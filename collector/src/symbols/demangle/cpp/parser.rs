//! The parser's state, and its smallest steps.

use std::borrow::Cow;

use super::node::{Id, Node};

pub const DEPTH_LIMIT: u32 = 256;

#[derive(Default)]
pub struct Parser<'a> {
    pub rest: &'a str,
    pub nodes: Vec<Node<'a>>,
    /// What `S_`, `S0_` and so on stand for.
    pub substitutions: Vec<Id>,
    /// The list of what `T_`, `T0_` and so on stand for.
    pub arguments: Id,
    /// A conversion operator's type uses template parameters whose arguments only follow it. While
    /// that type is parsed, these are its parameters so far.
    pub forward: Option<Vec<Id>>,
    /// Those parameters, from the end of that type until their arguments are parsed.
    pub waiting: Vec<Id>,
    /// GCC writes the scope of a dependent name as a type, which can't be told from the text.
    pub is_gcc: bool,
    /// Whether the latest name is that of a `const` method.
    pub is_const: bool,
    depth: u32,
}

impl<'a> Parser<'a> {
    pub fn new(rest: &'a str, is_gcc: bool) -> Self {
        Self { rest, nodes: vec![Node::List(Vec::new())], is_gcc, ..Self::default() }
    }

    /// Limits the depth of recursion. Every recursive rule of the grammar calls it.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let result = if self.depth < DEPTH_LIMIT { parse(self) } else { None };
        self.depth -= 1;
        result
    }

    /// The next two bytes, with zeros past the end.
    pub fn peek(&self) -> [u8; 2] {
        [0, 1].map(|index| self.rest.as_bytes().get(index).copied().unwrap_or(0))
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, prefix: &str) -> Option<()> {
        self.eat(prefix).then_some(())
    }

    /// The value of the first code in the table that comes next.
    pub fn choose<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table.iter().find(|(code, _)| self.eat(code)).map(|&(_, value)| value)
    }

    pub fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }

    pub fn take_while(&mut self, test: impl Fn(u8) -> bool) -> &'a str {
        let length = self.rest.bytes().take_while(|&byte| test(byte)).count();
        self.take(length).unwrap_or_default()
    }

    pub fn digits(&mut self) -> &'a str {
        self.take_while(|byte| byte.is_ascii_digit())
    }

    /// `_` is 0, `0_` is 1, and so on.
    pub fn index(&mut self, radix: u32) -> Option<usize> {
        let digits =
            self.take_while(|it| char::from(it).is_digit(radix) && !it.is_ascii_lowercase());
        self.expect("_")?;
        match digits {
            "" => Some(0),
            _ => Some(u32::from_str_radix(digits, radix).ok()? as usize + 1),
        }
    }

    /// Parses items up to `end`, and takes that too.
    pub fn until(&mut self, end: &str, item: fn(&mut Self) -> Option<Id>) -> Option<Vec<Id>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
        }
        Some(items)
    }

    pub fn list(&mut self, end: &str, item: fn(&mut Self) -> Option<Id>) -> Option<Id> {
        let items = self.until(end, item)?;
        Some(self.add(Node::List(items)))
    }

    pub fn add(&mut self, node: Node<'a>) -> Id {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    pub fn text(&mut self, text: impl Into<Cow<'a, str>>) -> Id {
        self.add(Node::Text(text.into()))
    }

    /// Puts the parts in the places of the pattern's `@` signs.
    pub fn format(&mut self, pattern: &'a str, parts: &[Id]) -> Id {
        let (mut all, mut parts) = (Vec::new(), parts.iter().copied());
        for text in pattern.split('@') {
            all.push(self.text(text));
            all.extend(parts.next());
        }
        self.add(Node::Join(all))
    }

    /// Makes it the next substitution.
    pub fn remember(&mut self, id: Id) -> Id {
        self.substitutions.push(id);
        id
    }
}
