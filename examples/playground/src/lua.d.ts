/** Vite gives such an import the file's text. */
declare module "*.lua?raw" {
  const source: string;
  export default source;
}
